# A Jupyter server with one GPU. See docs/tasks/work-in-a-notebook.md.
apiVersion: v1
kind: Pod
metadata:
  name: notebook
  labels:
    kueue.x-k8s.io/queue-name: gpus
    kueue.x-k8s.io/max-exec-time-seconds: "28800" # It gives its GPU back after 8 hours.
  annotations:
    # For the demo's simulated nodes only.
    simulated.davit.dev/seconds: inf
    simulated.davit.dev/log: "Jupyter Server is running at http://127.0.0.1:8888/lab?token=demo\n"
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: example.com/notebook:1
    # port-forward reaches the pod's loopback, so nobody else on the worker need be able to connect.
    command: [jupyter, lab, --ip=127.0.0.1, --no-browser]
    ports:
    - {name: http, containerPort: 8888}
    resources:
      limits: {nvidia.com/gpu: 1}
