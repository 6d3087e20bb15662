# What the pods of all three roles share. Kustomize merges it into each, whatever its kind and name here.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9191"
    spec:
      automountServiceAccountToken: false
      # Else a service named mixwell would set MIXWELL_PORT to a URL.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: mixwell
          envFrom:
            - configMapRef:
                name: mixwell
          env:
            - name: MIXWELL_ADVERTISE
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            - name: MIXWELL_TOKEN
              valueFrom:
                secretKeyRef:
                  name: mixwell
                  key: token
            - name: MIXWELL_ZOOKEEPER_AUTH
              valueFrom:
                secretKeyRef:
                  name: mixwell
                  key: zookeeper-auth
          ports:
            - name: grpc
              containerPort: 9190
            - name: http
              containerPort: 9191
          # Up to 15 minutes to compile kernels for this processor, and to replay or copy the models.
          startupProbe:
            grpc:
              port: 9190
            periodSeconds: 2
            failureThreshold: 450
          readinessProbe:
            grpc:
              port: 9190
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            grpc:
              port: 9190
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
