"""One try at a job: find its inputs, run its driver, and enter its results in the catalog."""

import functools
import inspect
import json
import threading
import uuid
from typing import Any

from mixwell_core.batch import values
from mixwell_core.batch.blocks import size_of
from mixwell_core.batch.options import Options
from mixwell_core.batch.registry import JobKind, find_job
from mixwell_core.batch.run import Run
from mixwell_core.batch.sharded import Sharded
from mixwell_core.errors import InvalidInput, NotFound
from mixwell_mix.batch.catalog import inputs_of
from mixwell_mix.batch.custody import MISSING, Custody, described, located
from mixwell_proto.v1.batch_pb2 import Job, JobSpec, MatrixRecord

# A result this large gets no second copy: if lost it is computed again, for which its inputs are kept.
COPIED_BYTES = 16 << 20
_DEEPEST_RECIPE = 3
_SMALL_VALUES_BYTES = 4096
_signature_of = functools.cache(inspect.signature)


def parse_options(kind: type[Options], text: str) -> Any:
    try:
        settings = dict(json.loads(text or "{}"))
    except (ValueError, TypeError, RecursionError):
        raise InvalidInput("the options must be a JSON object") from None
    return kind.of(**settings)


class Attempts:
    def __init__(self, custody: Custody) -> None:
        self._custody, self._catalog = custody, custody.catalog
        self._restoring = threading.RLock()

    def check(self, run: Run, spec: JobSpec) -> None:
        """Raise what is wrong with a job before it is queued."""
        for id in inputs_of(spec):
            self._catalog.find(id)
        kind, options, inputs = self._prepare(run, spec)
        if kind.check:
            kind.check(options, **inputs)

    def carry_out(self, run: Run, spec: JobSpec) -> Job:
        """Returns the fields of the job that tell its results and traffic."""
        kind, options, inputs = self._prepare(run, spec)
        results = kind.driver(run, options, **inputs)
        outcome = Job(bytes_moved=run.bytes_moved)  # before the results' second copies are made
        records = [self._catalog.record(id) for id in inputs_of(spec)]
        depth = 1 + max((record.depth for record in records if record), default=0)
        may_recompute = kind.repeatable and depth <= _DEEPEST_RECIPE and len(run.workers) > 1
        for role, matrix in results.items():
            if isinstance(matrix, Sharded):
                id = outcome.matrices[role] = uuid.uuid4().hex
                if may_recompute and matrix.nbytes > COPIED_BYTES:
                    self._catalog.add(MatrixRecord(matrix=described(id, matrix), recipe=spec, depth=depth))
                else:
                    self._custody.add(run, id, matrix)
        plain = {role: value for role, value in results.items() if not isinstance(value, Sharded)}
        text, arrays = ("", [None]) if size_of(plain) else values.flatten(plain)
        if arrays or len(text) > _SMALL_VALUES_BYTES:
            outcome.values = self._custody.add_values(run, plain)
        else:
            outcome.small_values = text
        return outcome

    def locate(self, run: Run, id: str) -> Any:
        """A matrix or plain values on the run's workers, computed again if that is the only way."""
        try:
            return located(self._record(id).matrix, run.workers)
        except MISSING:
            if not self._record(id).HasField("recipe"):
                raise
        with self._restoring:
            try:
                return located(self._record(id).matrix, run.workers)  # another job may have restored it
            except MISSING:
                kind, options, inputs = self._prepare(run, self._record(id).recipe)
                with run.aside():
                    matrix = kind.driver(run, options, **inputs)["matrix"]
                self._catalog.change(id, lambda record: record.matrix.CopyFrom(described(id, matrix)))
                return matrix

    def _record(self, id: str) -> MatrixRecord:
        record = self._catalog.record(id)
        if record is None:
            raise NotFound(f"the matrix {id[:8]} has been deleted")
        return record

    def _prepare(self, run: Run, spec: JobSpec) -> tuple[JobKind, Any, dict[str, Any]]:
        kind = find_job(spec.kind)
        options = parse_options(kind.options, spec.options)
        inputs = {role: self.locate(run, id) for role, id in spec.matrices.items()}
        if not all(isinstance(matrix, Sharded) for matrix in inputs.values()):
            raise InvalidInput("plain values were given in place of a matrix")
        try:
            if spec.values:
                inputs |= run.fetch(self.locate(run, spec.values))
            _signature_of(kind.driver).bind(run, options, **inputs)
        except (TypeError, AttributeError) as error:
            raise InvalidInput(f"wrong inputs for {spec.kind}: {error}") from None
        return kind, options, inputs
