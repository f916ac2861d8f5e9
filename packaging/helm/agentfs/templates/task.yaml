{{- with .Values.task.session }}
{{- /* Sessions may differ only in letters that a pod's name cannot have. */}}
{{- $slug := regexReplaceAll "[^a-z0-9]" (printf "%s-%s" $.Release.Name . | lower) "-" | trunc 54 }}
{{- $name := $.Values.task.name | default (printf "%s-%s" $slug (sha256sum . | trunc 8)) }}
apiVersion: v1
kind: Pod
metadata:
  name: {{ toJson $name }}
  namespace: {{ toJson $.Release.Namespace }}
  labels:
    {{- include "agentfs.labels" (list $ "agent") | nindent 4 }}
    agentfs/state: task
  annotations:
    agentfs/session: {{ toJson . }}
spec:
  restartPolicy: Never
  activeDeadlineSeconds: {{ add $.Values.task.deadlineSeconds $.Values.task.startSeconds }}
  {{- include "agentfs.podSpec" (list $ $name) | nindent 2 }}
{{- end }}
