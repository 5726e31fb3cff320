# Alert rules for Prometheus, for a scrape job named trackalt. `curl ADDRESS:PORT/status` gives the cause in words.
groups:
  - name: trackalt
    rules:
      - alert: TrackaltDown
        expr: up{job="trackalt"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Check its power, its network and `trackalt status`."
      - alert: TrackaltFeedSilent
        expr: increase(trackalt_updates_total[10m]) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has read no update for a quarter of an hour. Check the tracker and the line."
      - alert: TrackaltManyOutside
        expr: >
          sum without (status) (rate(trackalt_answers_total{status=~"outside|unusable"}[15m]))
          / sum without (status) (rate(trackalt_answers_total[15m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over a quarter of the answers of {{ $labels.instance }} cannot be trusted. Read its warnings."
      - alert: TrackaltRadarDrifted
        expr: trackalt_radar_drifted == 1 or trackalt_radar_unfit == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Radar {{ $labels.radar }} has moved since training. Have it checked."
      - alert: TrackaltBoundsNotHolding
        expr: trackalt_live_coverage95_ratio < 0.85 and trackalt_live_aircraft >= 10
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The 95% bound of {{ $labels.instance }} does not hold against live truth. Retrain."
      - alert: TrackaltNoTruth
        expr: >
          (increase(trackalt_truth_points_total[15m]) == 0 or trackalt_live_aircraft == 0)
          and increase(trackalt_updates_total[15m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has tracks, but no live truth for them. Check the receiver and its clock."
      - alert: TrackaltAnswersDropped
        expr: increase(trackalt_dropped_total[10m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "An output of {{ $labels.instance }} does not take its answers. Check its reader."
