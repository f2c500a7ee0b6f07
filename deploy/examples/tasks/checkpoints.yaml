# For a worker. See docs/tasks/resume-training.md. The demo provisions no volumes, so this claim is bound by hand.
apiVersion: v1
kind: PersistentVolume
metadata:
  name: checkpoints
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 100Gi}
  hostPath: {path: /var/lib/checkpoints}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: checkpoints
  annotations:
    pv.kubernetes.io/bind-completed: "yes"
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 100Gi}
  volumeName: checkpoints
