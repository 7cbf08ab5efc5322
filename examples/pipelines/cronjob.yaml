# Keeps the release `shop` of a repo like ../shop up to date from inside the cluster. Install it in that namespace:
#     deploy update --gc-tag deployer -n shop cronjob.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: deployer
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: deployer
rules:
  # The app's kinds. Keep a kind here until its last object has been collected. Secrets also hold the history.
  - apiGroups: [""]
    resources: [configmaps, secrets, services, serviceaccounts]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [acme.example.com]
    resources: [backups]
    verbs: [get, list, watch, create, patch, delete]
  # The lock.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, create, patch, delete]
  # What pruning has to see, and the explanation of a failed wait.
  - apiGroups: [""]
    resources: [pods, events]
    verbs: [list]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, patch]
  - apiGroups: [apps]
    resources: [replicasets, statefulsets, daemonsets]
    verbs: [list]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [list]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: deployer
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: deployer}
subjects: [{kind: ServiceAccount, name: deployer}]
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: deployer
spec:
  schedule: "*/10 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          serviceAccountName: deployer
          restartPolicy: Never
          # An image of yours that holds deploy and git.
          initContainers:
            - name: clone
              image: registry.example.com/tools/deploy:0.1.0
              command: [git, clone, --depth=1, "https://git.example.com/shop.git", /repo]
              volumeMounts: [{name: repo, mountPath: /repo}]
          containers:
            - name: deploy
              image: registry.example.com/tools/deploy:0.1.0
              workingDir: /repo
              command: [deploy]
              args: [update, --env=store, --release=shop, --wait, --require-lock]
              volumeMounts: [{name: repo, mountPath: /repo}]
          volumes: [{name: repo, emptyDir: {}}]
