apiVersion: apps/v1
kind: Deployment
metadata:
  name: trestle-proxy
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: trestle-proxy}
  template:
    metadata:
      labels: {app.kubernetes.io/name: trestle-proxy}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app.kubernetes.io/name: trestle-proxy}
      containers:
        - name: haproxy
          image: haproxy:3.2
          ports:
            - {name: stomp, containerPort: 61613}
            - {name: mqtt, containerPort: 1883}
            - {name: openwire, containerPort: 61616}
            - {name: ws, containerPort: 61614}
            - {name: http, containerPort: 8161}
          # HAProxy takes both members for active until it has checked them.
          readinessProbe:
            tcpSocket: {port: http}
            initialDelaySeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /usr/local/etc/haproxy, readOnly: true}
      volumes:
        - name: config
          configMap: {name: trestle-proxy}
---
# Clients connect here, and HAProxy passes them to the active member.
apiVersion: v1
kind: Service
metadata:
  name: trestle
spec:
  selector: {app.kubernetes.io/name: trestle-proxy}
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
  name: trestle-proxy
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: trestle-proxy}
