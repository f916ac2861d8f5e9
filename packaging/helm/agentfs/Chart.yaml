apiVersion: v2
name: agentfs
description: Pods for agents, each with a workspace that lives in S3
version: 0.1.0
appVersion: "0.1.0"
# Native sidecars
kubeVersion: ">=1.29.0-0"
