{{- if .Values.warmPool.size }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "agentfs.metadata" (list . "warm") | nindent 2 }}
spec:
  replicas: {{ int .Values.warmPool.size }}
  # A claim changes agentfs/state. That takes the pod out of the pool, which makes another.
  selector:
    matchLabels:
      {{- include "agentfs.labels" (list . "agent") | nindent 6 }}
      agentfs/state: warm
  template:
    metadata:
      labels:
        {{- include "agentfs.labels" (list . "agent") | nindent 8 }}
        agentfs/state: warm
      annotations:
        agentfs/active-seconds: "{{ add .Values.task.deadlineSeconds .Values.task.startSeconds }}"
    spec: {{- include "agentfs.podSpec" (list . "") | nindent 6 }}
{{- end }}
