{{- if and .Values.gc.expireTags (not .Values.gc.schedule) }}
{{- fail "gc.expireTags does nothing without gc.schedule: set that too, as in \"0 3 * * 0\"" }}
{{- end }}
{{- if .Values.gc.schedule }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ include "trtfarm.name" . }}-gc
spec:
  schedule: {{ quote .Values.gc.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      template:
        spec:
          {{- include "trtfarm.pod" . | nindent 10 }}
          restartPolicy: OnFailure
          containers:
            - name: gc
              {{- include "trtfarm.image" . | nindent 14 }}
              args:
                - gc
                {{- range .Values.gc.expireTags }}
                - {{ printf "--expire-tags=%s" . | quote }}
                {{- end }}
                {{- range .Values.gc.arguments }}
                - {{ quote . }}
                {{- end }}
              env:
                - { name: TRTFARM_URL, value: {{ include "trtfarm.url" . | quote }} }
                - name: TRTFARM_TOKEN
                  valueFrom:
                    secretKeyRef: { name: {{ quote .Values.coordinator.keysSecret }}, key: admin.token }
              {{- include "trtfarm.confined" . | nindent 14 }}
{{- end }}
