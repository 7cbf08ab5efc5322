apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-cache
spec:
  clusterIP: None
  selector: {{- include "cache.labels" . | nindent 4 }}
  ports:
    - name: memcached
      port: 11211
