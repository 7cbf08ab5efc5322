{{- if .Values.networkPolicy }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-cache
spec:
  podSelector:
    matchLabels: {{- include "cache.labels" . | nindent 6 }}
  ingress:
    - from:
        - podSelector: {}
{{- end }}
