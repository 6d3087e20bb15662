# Three servers of the official image. To use an ensemble that you have, leave this file out and set MIXWELL_ZOOKEEPER.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: mixwell-zookeeper
spec:
  replicas: 3
  serviceName: mixwell-zookeeper
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/component: zookeeper
  template:
    metadata:
      labels:
        app.kubernetes.io/component: zookeeper
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/component: zookeeper
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: zookeeper
          image: zookeeper:3.9
          command:
            - bash
            - -c
            - ZOO_MY_ID=$(( ${HOSTNAME##*-} + 1 )) exec /docker-entrypoint.sh zkServer.sh start-foreground
          env:
            - name: ZOO_SERVERS
              value: >-
                server.1=mixwell-zookeeper-0.mixwell-zookeeper:2888:3888;2181
                server.2=mixwell-zookeeper-1.mixwell-zookeeper:2888:3888;2181
                server.3=mixwell-zookeeper-2.mixwell-zookeeper:2888:3888;2181
            - {name: ZOO_CFG_EXTRA, value: quorumListenOnAllIPs=true}
            - {name: ZOO_ADMINSERVER_ENABLED, value: "false"}
            - {name: ZOO_AUTOPURGE_PURGEINTERVAL, value: "1"}
          readinessProbe:
            exec:
              command: [bash, -c, "exec 3<>/dev/tcp/127.0.0.1/2181 && printf srvr >&3 && grep -q ^Mode <&3"]
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 1536Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /data, subPath: data}
            - {name: data, mountPath: /datalog, subPath: datalog}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 5Gi
---
apiVersion: v1
kind: Service
metadata:
  name: mixwell-zookeeper
spec:
  clusterIP: None
  publishNotReadyAddresses: true  # the servers must find each other before any is ready
  selector:
    app.kubernetes.io/component: zookeeper
  ports:
    - {name: client, port: 2181}
    - {name: quorum, port: 2888}
    - {name: election, port: 3888}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: mixwell-zookeeper
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: zookeeper
