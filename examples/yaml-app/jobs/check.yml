apiVersion: batch/v1
kind: CronJob
metadata:
  name: check
  namespace: notes
spec:
  schedule: "*/15 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: check
              image: busybox:1.37
              command: [wget, --spider, "http://web/"]
