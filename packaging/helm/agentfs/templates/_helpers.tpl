{{/* A word of a command, or a variable's value. The kubelet would expand $(NAME) in either. */}}
{{- define "agentfs.text" -}}
{{ toString . | replace "$" "$$" | toJson }}
{{- end }}

{{/* A dictionary, as items of `env` */}}
{{- define "agentfs.env" -}}
{{- range $name, $value := . }}
- {name: {{ toJson $name }}, value: {{ include "agentfs.text" $value }}}
{{- end }}
{{- end }}

{{/* A dictionary, as items of `command`. Empty values are left out. */}}
{{- define "agentfs.options" -}}
{{- range $name, $value := . }}
{{- if $value }}
- {{ include "agentfs.text" (printf "--%s=%s" $name $value) }}
{{- end }}
{{- end }}
{{- end }}

{{- define "agentfs.seconds" -}}
{{ int . }}s
{{- end }}

{{/* (list $ COMPONENT) */}}
{{- define "agentfs.labels" -}}
app.kubernetes.io/name: agentfs
app.kubernetes.io/instance: {{ toJson (first .).Release.Name }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* (list $ COMPONENT) */}}
{{- define "agentfs.metadata" -}}
name: {{ (first .).Release.Name }}-{{ last . }}
namespace: {{ toJson (first .).Release.Namespace }}
labels: {{- include "agentfs.labels" . | nindent 2 }}
{{- end }}

{{/* (list $ KEY), where KEY is one of `images` */}}
{{- define "agentfs.image" -}}
{{- $images := (first .).Values.images -}}
image: {{ get $images (last .) | required (printf "set images.%s to an image built from packaging/containers" (last .)) | toJson }}
imagePullPolicy: {{ $images.pullPolicy }}
{{- end }}

{{- define "agentfs.everyPod" -}}
automountServiceAccountToken: false
{{- with .Values.images.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ toJson . }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "agentfs.agentsNodes" -}}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
{{- end }}

{{/* The security context of a container with no privileges, given its uid */}}
{{- define "agentfs.confined" -}}
securityContext:
  runAsUser: {{ . }}
  runAsGroup: {{ . }}
  runAsNonRoot: {{ ne . 0 }}
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "agentfs.smallResources" -}}
resources:
  requests: {cpu: 10m, memory: 16Mi}
  limits: {memory: 128Mi}
{{- end }}
