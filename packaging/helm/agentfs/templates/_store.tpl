{{/* What a container needs to reach the store, and to keep state on its node. */}}

{{/* (list $ CREDENTIALS KEY), where KEY names them in the values */}}
{{- define "agentfs.storeEnv" -}}
{{- $store := (first .).Values.store }}
{{- $credentials := index . 1 }}
{{- if eq (empty $credentials.secret) (empty $credentials.roleArn) }}
{{- fail (printf "set either %s.secret or %s.roleArn" (last .) (last .)) }}
{{- end }}
{{- $env := dict "AGENTFS_STATE_DIR" "/var/lib/agentfs/state" "AGENTFS_CACHE_DIR" "/var/lib/agentfs/cache" }}
{{- $_ := set $env "AGENTFS_STORE" (required "set store.url to s3://BUCKET[/PREFIX]" $store.url) }}
{{- with $store.endpoint }}{{ $_ = set $env "AWS_ENDPOINT_URL" . }}{{ end }}
{{- with $store.region }}{{ $_ = set $env "AWS_REGION" . }}{{ end }}
{{- with $credentials.roleArn }}
{{- $_ = set $env "AWS_ROLE_ARN" . }}
{{- $_ = set $env "AWS_WEB_IDENTITY_TOKEN_FILE" "/run/identity/token" }}
{{- end -}}
env: {{- include "agentfs.env" (merge $env $store.env) | trim | nindent 2 }}
{{- with $credentials.secret }}
envFrom:
  - secretRef: {name: {{ toJson . }}}
{{- end }}
{{- end }}

{{/* The next two take CREDENTIALS. */}}
{{- define "agentfs.storeMounts" -}}
- {name: state, mountPath: /var/lib/agentfs/state}
- {name: cache, mountPath: /var/lib/agentfs/cache}
{{- if .roleArn }}
- {name: identity, mountPath: /run/identity, readOnly: true}
{{- end }}
{{- end }}

{{/* Projected here, because a cloud's webhook would give the token to every container, the agent's too. */}}
{{- define "agentfs.identityVolume" -}}
{{- if .roleArn -}}
- name: identity
  projected:
    sources:
      - serviceAccountToken: {path: token, audience: sts.amazonaws.com}
{{- end }}
{{- end }}

{{/* (list $ PATH) */}}
{{- define "agentfs.hostPath" -}}
{{- $ := first . -}}
hostPath:
  path: {{ list $.Values.node.directory $.Release.Namespace $.Release.Name (last .) | join "/" | clean | toJson }}
  type: DirectoryOrCreate
{{- end }}

{{- define "agentfs.nodeVolumes" -}}
- name: state
  {{- include "agentfs.hostPath" (list . "state") | nindent 2 }}
- name: cache
  {{- include "agentfs.hostPath" (list . "cache") | nindent 2 }}
{{ include "agentfs.identityVolume" .Values.credentials }}
{{- end }}

{{- define "agentfs.mountAccount" -}}
{{- if .Values.credentials.roleArn -}}
serviceAccountName: {{ .Release.Name }}-mount
{{- end }}
{{- end }}

{{/* Those that a sidecar and a node's daemon share */}}
{{- define "agentfs.mountOptions" -}}
{{- include "agentfs.options" (dict
  "max-lifetime" (include "agentfs.seconds" .Values.task.deadlineSeconds)
  "timeout" (include "agentfs.seconds" .Values.task.commandTimeoutSeconds)
  "drain-timeout" (include "agentfs.seconds" .Values.mount.drainSeconds)
  "mount-options" .Values.mount.options
  "quota" .Values.mount.quota) | trim }}
{{- end }}

{{- define "agentfs.gracePeriod" -}}
terminationGracePeriodSeconds: {{ add .Values.mount.drainSeconds 30 }}
{{- end }}
