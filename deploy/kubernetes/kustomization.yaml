# kubectl create secret generic mixwell --from-literal=token="$(openssl rand -hex 24)" \
#     --from-literal=zookeeper-auth="mixwell:$(openssl rand -hex 24)"
# kubectl apply --kustomize deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - server.yaml
  - proxy.yaml
  - mix.yaml
  - zookeeper.yaml
  - network-policy.yaml

labels:
  - pairs:
      app.kubernetes.io/name: mixwell
    includeSelectors: true

images:
  - name: mixwell  # add newName: the place to which you have pushed it
    newTag: 0.1.0

# Any option of the daemons may be set here.
configMapGenerator:
  - name: mixwell
    literals:
      - MIXWELL_ZOOKEEPER=mixwell-zookeeper-0.mixwell-zookeeper:2181,mixwell-zookeeper-1.mixwell-zookeeper:2181,mixwell-zookeeper-2.mixwell-zookeeper:2181
      - MIXWELL_AT=mixwell:9190
      - MIXWELL_LOG_FORMAT=json
      - MIXWELL_MAX_MODEL_MEMORY=1GiB  # a worker has 4 GiB, of which matrices may take half

patches:
  - path: daemon.yaml
    target:
      kind: Deployment
  - path: daemon.yaml
    target:
      kind: StatefulSet
      name: mixwell-server
