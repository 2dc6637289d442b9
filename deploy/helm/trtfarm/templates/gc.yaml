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
              image: {{ quote .Values.image }}
              args: {{ prepend .Values.gc.arguments "gc" | toStrings | toJson }}
              env:
                - { name: TRTFARM_URL, value: {{ include "trtfarm.url" . | quote }} }
                - name: TRTFARM_TOKEN
                  valueFrom:
                    secretKeyRef: { name: {{ quote .Values.coordinator.keysSecret }}, key: admin.token }
              {{- include "trtfarm.confined" . | nindent 14 }}
{{- end }}
