apiVersion: apps/v1
kind: Deployment
metadata:
  name: mixwell-proxy
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: proxy
  template:
    metadata:
      labels:
        app.kubernetes.io/component: proxy
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/component: proxy
      containers:
        - name: mixwell
          image: mixwell
          args: [proxy]
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: mixwell
spec:
  selector:
    app.kubernetes.io/component: proxy
  ports:
    - {name: grpc, port: 9190}
    - {name: http, port: 9191}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: mixwell-proxy
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: proxy
