{{/* Empty unless an agent's pod can resolve names */}}
{{- define "agentfs.hasDNS" -}}
{{- if or (not .Values.networkPolicy.enabled) (and .Values.networkPolicy.dns (eq .Values.mode "sidecar")) }}yes{{ end }}
{{- end }}

{{/* Empty unless the sidecar keeps the agent from what the NetworkPolicy opens for the sidecar */}}
{{- define "agentfs.isFenced" -}}
{{- if and .Values.networkPolicy.enabled (eq .Values.mode "sidecar") }}yes{{ end }}
{{- end }}

{{- define "agentfs.proxyHost" -}}
{{- if include "agentfs.hasDNS" . -}}
{{ .Release.Name }}-proxy.{{ .Release.Namespace }}.svc
{{- else -}}
$({{ .Release.Name | upper | replace "-" "_" }}_PROXY_SERVICE_HOST)
{{- end }}
{{- end }}

{{- define "agentfs.agentEnv" -}}
{{- $host := ternary (include "agentfs.proxyHost" .) "127.0.0.1" (empty (include "agentfs.isFenced" .)) }}
{{- $env := dict "HOME" "/tmp" }}
{{- if .Values.proxy.enabled }}
{{- $direct := "localhost,127.0.0.1,::1" }}
{{- $env = merge $env (dict "no_proxy" $direct "NO_PROXY" $direct "NODE_USE_ENV_PROXY" "1") }}
{{- range list "http_proxy" "https_proxy" "HTTP_PROXY" "HTTPS_PROXY" "YARN_HTTP_PROXY" "YARN_HTTPS_PROXY" }}
{{- if not (hasKey $.Values.agent.env .) }}
- {name: {{ . }}, value: "http://{{ $host }}:3128"}
{{- end }}
{{- end }}
{{- end }}
{{- include "agentfs.env" (mergeOverwrite $env .Values.agent.env) }}
{{- end }}

{{/* An agent's pod: (list $ NAME). A warm pod has no NAME yet, and no session. */}}
{{- define "agentfs.podSpec" -}}
{{- $name := last . }}
{{- $ := first . }}
{{- $sidecar := eq $.Values.mode "sidecar" }}
{{- if and $sidecar (regexMatch "gvisor|runsc" $.Values.runtimeClassName) }}
{{- fail "gVisor lets no mount leave a sidecar: set mode=node" }}
{{- end }}
{{- $workspace := dict "name" "workspace" "mountPath" "/workspace" "mountPropagation" "HostToContainer" }}
{{- /* Each pod needs a new directory on its node. A Deployment's pods can get one only by a subPath. A task's
cannot use that, since a subPath leaves out the mounts that are made before the container starts. */}}
{{- $byPodName := and (not $sidecar) (not $name) }}
{{- $podName := "- {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}" }}
{{- if $byPodName }}{{ $_ := set $workspace "subPathExpr" "$(POD_NAME)" }}{{ end -}}
{{ include "agentfs.everyPod" $ }}
{{ include "agentfs.agentsNodes" $ }}
{{ include "agentfs.gracePeriod" $ }}
hostNetwork: false
enableServiceLinks: {{ and $.Values.proxy.enabled (not (include "agentfs.hasDNS" $)) }}
{{- with $.Values.runtimeClassName }}
runtimeClassName: {{ toJson . }}
{{- end }}
{{- if $sidecar }}
{{ include "agentfs.mountAccount" $ }}
{{- end }}
initContainers:
  - name: agentfs
    {{- include "agentfs.image" (list $ "agentfs") | nindent 4 }}
    command:
      - agentfs
      - pod
      {{- if $sidecar }}
      - sidecar
      {{- if include "agentfs.isFenced" $ }}
      - --fence
      {{- if $.Values.proxy.enabled }}
      - {{ printf "--proxy=%s" (include "agentfs.proxyHost" $) | toJson }}
      {{- end }}
      {{- end }}
      {{- include "agentfs.mountOptions" $ | nindent 6 }}
      {{- else }}
      - request
      {{- end }}
      {{- if $name }}
      {{- include "agentfs.options" (dict "from" $.Values.task.from "task" $.Values.task.id) | trim | nindent 6 }}
      - {{ toJson $.Values.task.session }}
      {{- end }}
    {{- if $sidecar }}
    restartPolicy: Always
    securityContext: {privileged: true, runAsUser: 0}
    resources: {{ toJson $.Values.mount.resources }}
    {{- include "agentfs.storeEnv" (list $ $.Values.credentials "credentials") | nindent 4 }}
    startupProbe:
      exec: {command: [agentfs, pod, ready]}
      periodSeconds: 1
      timeoutSeconds: 5
      failureThreshold: {{ int $.Values.task.startSeconds }}
    volumeMounts:
      - {name: workspace, mountPath: /workspace, mountPropagation: Bidirectional}
      {{- include "agentfs.storeMounts" $.Values.credentials | nindent 6 }}
    {{- else }}
    {{- include "agentfs.confined" 0 | nindent 4 }}
    {{- include "agentfs.smallResources" $ | nindent 4 }}
    {{- if $byPodName }}
    env:
      {{ $podName }}
    {{- end }}
    volumeMounts:
      - {{ toJson $workspace }}
    {{- end }}
containers:
  - name: agent
    {{- include "agentfs.image" (list $ "agent") | nindent 4 }}
    command: [/workspace/.agentfs/init, /workspace/.agentfs]
    {{- include "agentfs.confined" 1000 | nindent 4 }}
    resources: {{ toJson $.Values.agent.resources }}
    env:
      {{- include "agentfs.agentEnv" $ | trim | nindent 6 }}
      {{- if $byPodName }}
      {{ $podName }}
      {{- end }}
    volumeMounts:
      - {{ toJson $workspace }}
      - {name: tmp, mountPath: /tmp}
volumes:
  - name: tmp
    emptyDir: {medium: Memory, sizeLimit: {{ $.Values.agent.tmpSize }}}
  - name: workspace
  {{- if $sidecar }}
    emptyDir: {}
  {{- include "agentfs.nodeVolumes" $ | nindent 2 }}
  {{- else }}
    {{- $directory := ternary "" (printf "%s-%s" (trunc 40 $name) (randAlphaNum 8 | lower)) $byPodName }}
    {{- include "agentfs.hostPath" (list $ (printf "pods/%s" $directory)) | nindent 4 }}
  {{- end }}
{{- end }}
