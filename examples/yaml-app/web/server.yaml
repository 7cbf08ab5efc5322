apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: notes
  labels: &labels
    app.kubernetes.io/name: notes
spec:
  replicas: 2
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels:
        <<: *labels
        app.kubernetes.io/component: web
    spec:
      containers:
        - name: nginx
          image: nginxinc/nginx-unprivileged:1.27.3
          ports:
            - name: http
              containerPort: 8080
          readinessProbe:
            httpGet: {path: /, port: http}
          volumeMounts:
            - name: pages
              mountPath: /usr/share/nginx/html
      volumes:
        - name: pages
          configMap:
            name: pages
            defaultMode: 0444 # octal, as kubectl reads it
---
apiVersion: v1
kind: Service
metadata:
  name: web
  namespace: notes
spec:
  selector:
    app.kubernetes.io/name: notes
  ports:
    - name: http
      port: 80
      targetPort: http
