apiVersion: apps/v1
kind: Deployment
metadata:
  name: mixwell-mix
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: mix
  template:
    metadata:
      labels:
        app.kubernetes.io/component: mix
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/component: mix
      containers:
        - name: mixwell
          image: mixwell
          args: [mix]
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 4Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: mixwell-mix
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: mix
