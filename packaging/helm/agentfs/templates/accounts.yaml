{{- $roles := dict "mount" .Values.credentials.roleArn }}
{{- if .Values.sweeper.enabled }}{{ $_ := set $roles "sweeper" .Values.sweeper.credentials.roleArn }}{{ end }}
{{- range $name, $role := $roles }}
{{- if $role }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "agentfs.metadata" (list $ $name) | nindent 2 }}
automountServiceAccountToken: false
{{- end }}
{{- end }}
