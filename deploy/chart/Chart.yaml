apiVersion: v2
name: davit
description: Runs batch and ML jobs on a fleet of Kubernetes clusters
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.32.0-0"
