apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: mixwell-server
spec:
  replicas: 3
  serviceName: mixwell-server
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/component: server
  template:
    metadata:
      labels:
        app.kubernetes.io/component: server
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/component: server
      terminationGracePeriodSeconds: 60  # for the last mix, and for handing matrices over
      containers:
        - name: mixwell
          image: mixwell
          args: [server]
          env:
            - name: MIXWELL_THREADS  # a process sees all of the node's cores
              valueFrom:
                resourceFieldRef:
                  resource: requests.cpu
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 4Gi}
          volumeMounts:
            - name: data
              mountPath: /var/lib/mixwell
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 40Gi
---
apiVersion: v1
kind: Service
metadata:
  name: mixwell-server
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/component: server
  ports:
    - {name: http, port: 9191}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: mixwell-server
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: server
