# Replicas of a team broker, on a PostgreSQL of yours. deploy/README.md has the set-up.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fb
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app.kubernetes.io/name: fb }
  template:
    metadata:
      labels: { app.kubernetes.io/name: fb }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The pause before SIGTERM, and then the broker's drain.
      terminationGracePeriodSeconds: 35
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: fb }
      containers:
        - name: broker
          image: fb:local # Yours.
          env:
            - name: DATABASE_URL # Yours.
              value: postgresql://fb@postgres/fb?sslrootcert=/etc/fb/database-ca.crt
          ports:
            - { name: devices, containerPort: 8443 }
            - { name: status, containerPort: 9090 }
          startupProbe:
            httpGet: { path: /healthz, port: status }
            periodSeconds: 2
            failureThreshold: 60
          # Not /readyz: a restart cures neither a lost database nor `fb lock`.
          livenessProbe:
            httpGet: { path: /healthz, port: status }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: status }
            periodSeconds: 2
            timeoutSeconds: 2
          lifecycle:
            preStop: # New connections arrive until every node has dropped this pod from the Service.
              exec: { command: [sleep, "5"] }
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: secrets, mountPath: /etc/fb, readOnly: true }
            - { name: home, mountPath: /var/lib/fb }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: secrets
          secret: { secretName: fb, defaultMode: 0440 }
        - name: home # In memory, since it holds a copy of the database's password.
          emptyDir: { medium: Memory }
        - name: tmp # On disk, for large request bodies that must be read whole.
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: fb
spec:
  selector: { app.kubernetes.io/name: fb }
  ports:
    - { name: devices, port: 8443, targetPort: devices }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fb
spec:
  maxUnavailable: 1
  # Else locked replicas, which are never ready, would hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: fb }
