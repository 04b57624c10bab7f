apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: trestle
spec:
  serviceName: trestle-members
  replicas: 2
  # A member must be able to come back while the other is down.
  podManagementPolicy: Parallel
  minReadySeconds: 10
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
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app.kubernetes.io/name: trestle}
      terminationGracePeriodSeconds: 60
      containers:
        - name: trestle
          image: trestle
          env:
            - {name: TRESTLE_RELOAD_SOCKET, value: /run/trestle/reload.sock}
            - name: TRESTLE_STORE
              valueFrom:
                secretKeyRef: {name: trestle, key: store-url}
          ports:
            - {name: stomp, containerPort: 61613}
            - {name: mqtt, containerPort: 1883}
            - {name: openwire, containerPort: 61616}
            - {name: ws, containerPort: 61614}
            - {name: http, containerPort: 8161}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          # A standby that could take over counts as ready. Otherwise a rolling update would wait for ever.
          readinessProbe:
            httpGet: {path: "/readyz?standby=true", port: http}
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
      volumes:
        - name: config
          configMap: {name: trestle}
        - name: secrets
          secret: {secretName: trestle}
        - name: run
          emptyDir: {}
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
---
# Each member has a Service for HAProxy. Its address outlasts the pod, so HAProxy never waits for DNS.
apiVersion: v1
kind: Service
metadata:
  name: trestle-0
spec:
  publishNotReadyAddresses: true
  selector: {statefulset.kubernetes.io/pod-name: trestle-0}
  ports:
    - {name: stomp, port: 61613}
    - {name: mqtt, port: 1883}
    - {name: openwire, port: 61616}
    - {name: ws, port: 61614}
    - {name: http, port: 8161}
---
apiVersion: v1
kind: Service
metadata:
  name: trestle-1
spec:
  publishNotReadyAddresses: true
  selector: {statefulset.kubernetes.io/pod-name: trestle-1}
  ports:
    - {name: stomp, port: 61613}
    - {name: mqtt, port: 1883}
    - {name: openwire, port: 61616}
    - {name: ws, port: 61614}
    - {name: http, port: 8161}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: trestle
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: trestle}
