apiVersion: v1
kind: Namespace
metadata:
  name: greenroom
  labels:
    pod-security.kubernetes.io/enforce: restricted
