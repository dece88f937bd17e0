# Prometheus alert rules. Each `runbook` is a section of docs/monitoring.md.
groups:
  - name: forelight
    rules:
      - alert: ForelightDown
        expr: up{job="forelight"} == 0 or absent(up{job="forelight"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Forelight does not answer, so nothing may be watching the network.
          runbook: docs/monitoring.md#forelightdown

      - alert: ForelightNoLeader
        expr: max by (job) (forelight_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No replica leads, so no service can be moved.
          runbook: docs/monitoring.md#forelightnoleader

      - alert: ForelightStoreAway
        expr: forelight_store_up == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach its store, and writes to no device."
          runbook: docs/monitoring.md#forelightstoreaway

      - alert: ForelightHistoryAway
        expr: forelight_history_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot write its history. It still restores traffic."
          runbook: docs/monitoring.md#forelighthistoryaway

      # It stands for a minute after the traffic is back, so that a service that flaps pages once.
      - alert: ForelightServiceDown
        expr: max by (job, service) (max_over_time(forelight_service_state{state="down"}[1m])) == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} is down."
          runbook: docs/monitoring.md#forelightservicedown

      - alert: ForelightAlarmStanding
        expr: |
          max by (job, service, kind) (forelight_service_alarm{kind!="ageing"}) == 1
          unless on (job, service) forelight_service_state{state="down"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} has had a {{ $labels.kind }} alarm for five minutes."
          runbook: docs/monitoring.md#forelightalarmstanding

      - alert: ForelightLowMargin
        expr: |
          min by (job, service) (forelight_service_margin_db) < 1
          unless on (job, service) forelight_service_state{state="down"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} has only {{ $value | printf \"%.1f\" }} dB of margin."
          runbook: docs/monitoring.md#forelightlowmargin

      - alert: ForelightAgeing
        expr: max by (job, service) (forelight_service_alarm{kind="ageing"}) == 1
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.service }} is ageing, and will run out of margin."
          runbook: docs/monitoring.md#forelightageing

      - alert: ForelightNoWayRound
        expr: |
          max by (job, service) (forelight_service_without_way_round or forelight_service_state{state="unprotected"}) == 1
          unless on (job, service) forelight_service_state{state="down"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} has lost its way round, so the next fault would take it down."
          runbook: docs/monitoring.md#forelightnowayround

      - alert: ForelightReadingsStale
        expr: max by (job, service) (forelight_service_state{state=~"stale|unknown"}) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} has no fresh reading, so nobody knows whether it works."
          runbook: docs/monitoring.md#forelightreadingsstale

      - alert: ForelightLinkLeftDrained
        expr: max by (job, service) (forelight_link_drained_seconds{maintenance=""}) > 1800
        labels: {severity: warning}
        annotations:
          summary: "The IP link of {{ $labels.service }} has been drained for {{ $value | humanizeDuration }}."
          runbook: docs/monitoring.md#forelightlinkleftdrained

      - alert: ForelightDeviceBlind
        expr: max by (job, device) (forelight_device_blind) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} gives no readings."
          runbook: docs/monitoring.md#forelightdeviceblind

      - alert: ForelightNoSafeRoute
        expr: forelight_restoration_held{by="no-safe-route"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} should move, and has no safe route."
          runbook: docs/monitoring.md#forelightnosaferoute

      - alert: ForelightRollbackFailed
        expr: forelight_rollback_stuck == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The rollback of {{ $labels.service }} cannot go on."
          runbook: docs/monitoring.md#forelightrollbackfailed

      - alert: ForelightPathLeftOver
        expr: max by (job, service) (forelight_leftover_paths) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "An unused path of {{ $labels.service }} could not be removed."
          runbook: docs/monitoring.md#forelightpathleftover

      - alert: ForelightMoveHeld
        expr: forelight_restoration_held{by=~"approval|no-room|circuit-breaker|damping|rate-limit|frozen|pause"} == 1
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: "The move of {{ $labels.service }} is held by: {{ $labels.by }}."
          runbook: docs/monitoring.md#forelightmoveheld

      - alert: ForelightPlaceNotClear
        expr: |
          forelight_maintenance_services_left > 0 and on (job, maintenance) (
            forelight_maintenance_starts_in_seconds < 3600 and on (job, maintenance) forelight_maintenance_phase{phase="scheduled"}
            or forelight_maintenance_starts_in_seconds < 0 and on (job, maintenance) forelight_maintenance_phase{phase="clearing"}
          )
        labels: {severity: critical}
        annotations:
          summary: "The work of {{ $labels.maintenance }} would take traffic down."
          runbook: docs/monitoring.md#forelightplacenotclear

      - alert: ForelightFibreNotBack
        expr: forelight_maintenance_phase{phase="verifying"} == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The fibre of {{ $labels.maintenance }} is not back."
          runbook: docs/monitoring.md#forelightfibrenotback

      - alert: ForelightFallingBehind
        expr: increase(forelight_readings_dropped_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} drops readings, as it cannot score them in time."
          runbook: docs/monitoring.md#forelightfallingbehind

      - alert: ForelightConfigRefused
        expr: forelight_config_refused == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The edited config was refused, and the old one is still in force.
          runbook: docs/monitoring.md#forelightconfigrefused

      - alert: ForelightIntervention
        expr: forelight_service_intervention == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Someone has changed {{ $labels.service }} on its devices, so Forelight will not restore it.
          runbook: docs/monitoring.md#forelightintervention

      - alert: ForelightPlaybookRefused
        expr: forelight_playbook_refused == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The edited playbook was refused, and the old one is still in force.
          runbook: docs/monitoring.md#forelightplaybookrefused
