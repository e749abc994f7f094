# Two servers on a PostgreSQL of your own. Not tested on a cluster. docs/deployment.md has the steps.
# Replace the image and the host name, and first make the secret `breakerboard`.
apiVersion: v1
kind: ConfigMap
metadata:
  name: breakerboard
data:
  breakerboard.toml: |
    public_url = "https://breakerboard.example.com"
---
# The servers refuse to start until a token exists. This job's log is the first one: read it, then delete the job.
apiVersion: batch/v1
kind: Job
metadata:
  name: breakerboard-first-token
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 3600
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
        - name: token
          image: registry.example.com/breakerboard:0.1.0
          args: [token, create, first-operator, --role, operator]
          envFrom:
            - secretRef: {name: breakerboard}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: breakerboard
spec:
  replicas: 2
  selector:
    matchLabels: {app: breakerboard}
  template:
    metadata:
      labels: {app: breakerboard}
    spec:
      automountServiceAccountToken: false
      # Otherwise the Service below would add variables that start with BREAKERBOARD_.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 20
      securityContext:
        runAsNonRoot: true
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: breakerboard}
      containers:
        - name: breakerboard
          image: registry.example.com/breakerboard:0.1.0
          args: [serve, --host, 0.0.0.0, --config, /etc/breakerboard/breakerboard.toml]
          envFrom:
            - secretRef: {name: breakerboard}
          ports:
            - {name: http, containerPort: 8501}
          # With no subPath, so that an edit of the ConfigMap reaches the running servers.
          volumeMounts:
            - {name: config, mountPath: /etc/breakerboard, readOnly: true}
          resources:
            requests: {cpu: 500m, memory: 350Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 150
          # Not /readyz: if the store fails, it fails for every server, and the pages must stay reachable to say so.
          readinessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
      volumes:
        - name: config
          configMap: {name: breakerboard}
---
apiVersion: v1
kind: Service
metadata:
  name: breakerboard
spec:
  selector: {app: breakerboard}
  ports:
    - {name: http, port: 8501, targetPort: http}
---
# The annotations are ingress-nginx's. Give another controller the same three things.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: breakerboard
  annotations:
    # A page lives on a WebSocket, and instances hold long polls.
    nginx.ingress.kubernetes.io/proxy-read-timeout: "3600"
    nginx.ingress.kubernetes.io/proxy-send-timeout: "3600"
    # A page's downloads and uploads must reach the server that holds its WebSocket.
    nginx.ingress.kubernetes.io/affinity: cookie
    nginx.ingress.kubernetes.io/affinity-mode: persistent
    # The upload form takes files of up to 200 MB.
    nginx.ingress.kubernetes.io/proxy-body-size: 201m
spec:
  ingressClassName: nginx
  tls:
    - hosts: [breakerboard.example.com]
      secretName: breakerboard-tls
  rules:
    - host: breakerboard.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: breakerboard
                port: {name: http}
