{{- if .Values.sweeper.enabled }}
{{- $sweeper := .Values.sweeper }}
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "agentfs.metadata" (list . "sweeper") | nindent 2 }}
spec:
  schedule: {{ toJson $sweeper.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # The next sweep finishes what this one began.
      backoffLimit: 0
      template:
        metadata:
          labels: {{- include "agentfs.labels" (list . "sweeper") | nindent 12 }}
        spec:
          {{- include "agentfs.everyPod" . | nindent 10 }}
          {{- if $sweeper.credentials.roleArn }}
          serviceAccountName: {{ .Release.Name }}-sweeper
          {{- end }}
          nodeSelector: {kubernetes.io/os: linux}
          restartPolicy: Never
          containers:
            - name: sweeper
              {{- include "agentfs.image" (list . "agentfs") | nindent 14 }}
              command:
                - agentfs
                - sweep
                {{- include "agentfs.options" (dict "tier-after" $sweeper.tierAfter "expire-after" $sweeper.expireAfter) | trim | nindent 16 }}
                {{- if $sweeper.dryRun }}
                - --dry-run
                {{- end }}
                {{- range $sweeper.args }}
                - {{ include "agentfs.text" . }}
                {{- end }}
              {{- include "agentfs.confined" 0 | nindent 14 }}
              resources: {{ toJson $sweeper.resources }}
              {{- include "agentfs.storeEnv" (list . $sweeper.credentials "sweeper.credentials") | nindent 14 }}
              volumeMounts: {{- include "agentfs.storeMounts" $sweeper.credentials | nindent 16 }}
          volumes:
            - {name: state, emptyDir: {}}
            - {name: cache, emptyDir: {}}
            {{- include "agentfs.identityVolume" $sweeper.credentials | nindent 12 }}
{{- end }}
