# ZooKeeper's own ports have no token, so only Mixwell's pods may reach them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: mixwell-zookeeper
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/component: zookeeper
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: mixwell
