{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "agentfs.metadata" (list . "agent") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "agentfs.labels" (list . "agent") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress:
    {{- if .Values.proxy.enabled }}
    - to:
        - podSelector:
            matchLabels: {{- include "agentfs.labels" (list . "proxy") | nindent 14 }}
      ports:
        - {protocol: TCP, port: 3128}
    {{- end }}
    {{- if include "agentfs.hasDNS" . }}
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
          podSelector:
            matchLabels: {k8s-app: kube-dns}
      ports:
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
    {{- end }}
    {{- if eq .Values.mode "sidecar" }}
    {{- range .Values.networkPolicy.store }}
    {{- if not .to }}
    {{- fail "a rule of networkPolicy.store has no `to`, so it would let sidecars reach every address" }}
    {{- end }}
    - {{ toJson . }}
    {{- else }}
    {{- fail "sidecars could not reach the store: set networkPolicy.store to egress rules that lead there, or set mode=node" }}
    {{- end }}
    {{- end }}
{{- if .Values.proxy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "agentfs.metadata" (list . "proxy") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "agentfs.labels" (list . "proxy") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- include "agentfs.labels" (list . "agent") | nindent 14 }}
      ports:
        - {protocol: TCP, port: 3128}
{{- end }}
{{- end }}
