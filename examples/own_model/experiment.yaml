# A search over your own network, by your own metric. From the repository's root:
#   PYTHONPATH=examples/own_model mmt-ray search examples/own_model/experiment.yaml
name: own-model
data:
  table: ../../mmt_ray/data/demo/flights.csv
  label: late
  arrivals:
    - {name: schedule, columns: [month, weekday, hour, carrier, origin, distance]}
    - {name: weather, columns: [temp, humid, wind_speed, precip, pressure, visib]}
    - {name: departure, columns: [dep_delay]}
train: {epochs: 3, learning_rate: 0.01}
reward: {metric: "flight_model:brier_score"}
model:
  name: flight_model:SumNet
  options: {width: 32, dropout: 0.1}
search:
  space:
    model.options.width: [16, 32, 64]
    model.options.dropout: {low: 0, high: 0.5}
  budget: 3
  confirm: 2
