apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-cache
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "cache.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "cache.labels" . | nindent 8 }}
    spec:
      containers:
        - name: memcached
          image: memcached:{{ .Chart.AppVersion }}
          args: ["--memory-limit={{ .Values.memoryMegabytes }}"]
          ports:
            - name: memcached
              containerPort: 11211
