apiVersion: v1
kind: ConfigMap
metadata:
  name: pages
  namespace: notes
data:
  index.html: |
    <h1>Notes</h1>
    <p>Nothing here yet.</p>
