# Any Debian-like image with Python 3.11 or later will do. deploy/docker/make-base.sh makes one without a registry.
ARG BASE_IMAGE=python:3.11-slim
FROM ${BASE_IMAGE}
ENV NUMBA_CACHE_DIR=/var/cache/mixwell MIXWELL_DATA_DIR=/var/lib/mixwell \
    MIXWELL_HOST=0.0.0.0 MIXWELL_PORT=9190 MIXWELL_HTTP_PORT=9191
ENTRYPOINT ["mixwell"]

# The dependencies get a layer of their own, which an edit to the source leaves as it is.
COPY pyproject.toml constraints.txt /src/
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp mixwell \
    && install -d -o mixwell -g mixwell -m 700 /var/lib/mixwell /secrets /var/cache/mixwell \
    && python3 -m venv /opt/mixwell \
    && /opt/mixwell/bin/pip install --quiet --disable-pip-version-check --no-cache-dir --target /tmp/uv uv \
    && /tmp/uv/bin/uv pip install --quiet --no-cache --python /opt/mixwell \
        --requirements /src/pyproject.toml --constraints /src/constraints.txt \
    && rm -r /tmp/uv \
    && python3 -m compileall -q -j 0 -x /tests/ /opt/mixwell

# Kernels are compiled for the processor that builds the image. Another kind compiles its own at the first start.
COPY . /src
RUN /opt/mixwell/bin/pip install --quiet --disable-pip-version-check --no-cache-dir --no-deps /src \
    && install /src/deploy/docker/mixwell /usr/local/bin/mixwell \
    && /opt/mixwell/bin/python -c "from mixwell_core.online.warm_up import warm_up; warm_up()" \
    && chown -R mixwell:mixwell /var/cache/mixwell
USER 10001:10001
