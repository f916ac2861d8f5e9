{{- if .Values.images.prePull }}
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "agentfs.metadata" (list . "pull") | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "agentfs.labels" (list . "pull") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "agentfs.labels" (list . "pull") | nindent 8 }}
    spec:
      {{- include "agentfs.everyPod" . | nindent 6 }}
      {{- include "agentfs.agentsNodes" . | nindent 6 }}
      terminationGracePeriodSeconds: 1
      # The kubelet never collects an image that is running. The drain's DaemonSet holds the other.
      containers:
        - name: agent
          {{- include "agentfs.image" (list . "agent") | nindent 10 }}
          command: [sleep, "2147483647"]
          {{- include "agentfs.confined" 1000 | nindent 10 }}
          {{- include "agentfs.smallResources" . | nindent 10 }}
{{- end }}
