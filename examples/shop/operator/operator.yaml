apiVersion: v1
kind: ServiceAccount
metadata:
  name: backup-operator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: backup-operator
rules:
  - apiGroups: [acme.example.com]
    resources: [backups]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: backup-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: backup-operator}
subjects: [{kind: ServiceAccount, name: backup-operator, namespace: backups}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: backup-operator
spec:
  selector:
    matchLabels: {app: backup-operator}
  template:
    metadata:
      labels: {app: backup-operator}
    spec:
      serviceAccountName: backup-operator
      containers:
        - name: operator
          image: example.com/acme/backup-operator:2.0
