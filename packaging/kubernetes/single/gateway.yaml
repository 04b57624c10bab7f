apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: trestle
spec:
  serviceName: trestle-members
  # A second replica would be a separate gateway, with messages of its own.
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: trestle}
  template:
    metadata:
      labels: {app.kubernetes.io/name: trestle}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      terminationGracePeriodSeconds: 60
      containers:
        - name: trestle
          image: trestle
          env:
            - {name: TRESTLE_RELOAD_SOCKET, value: /run/trestle/reload.sock}
          ports:
            - {name: stomp, containerPort: 61613}
            - {name: mqtt, containerPort: 1883}
            - {name: openwire, containerPort: 61616}
            - {name: ws, containerPort: 61614}
            - {name: http, containerPort: 8161}
          # The HTTP listener opens once the store is loaded, which may take long after a crash.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # A mount with subPath would never see a change.
          volumeMounts:
            - {name: config, mountPath: /etc/trestle, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/trestle, readOnly: true}
            - {name: run, mountPath: /run/trestle}
            - {name: data, mountPath: /var/lib/trestle}
      volumes:
        - name: config
          configMap: {name: trestle}
        - name: secrets
          secret: {secretName: trestle}
        - name: run
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
# Clients connect here.
apiVersion: v1
kind: Service
metadata:
  name: trestle
spec:
  selector: {app.kubernetes.io/name: trestle}
  ports:
    - {name: stomp, port: 61613}
    - {name: mqtt, port: 1883}
    - {name: openwire, port: 61616}
    - {name: ws, port: 61614}
    - {name: http, port: 8161}
---
# This Service names the pods, and lets Prometheus find each.
apiVersion: v1
kind: Service
metadata:
  name: trestle-members
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: trestle}
  ports:
    - {name: http, port: 8161}
