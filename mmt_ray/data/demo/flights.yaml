# Will a flight arrive 15 minutes late or more? Asked at four moments. SOURCE.md credits the data.
name: flights
data:
  table: flights.csv
  label: late
  arrivals:
    - {name: schedule, columns: [month, weekday, hour, carrier, origin, dest, distance]}
    - {name: aircraft, columns: [built, manufacturer, engines, seats]}
    - {name: weather, columns: [temp, humid, wind_speed, wind_gust, precip, pressure, visib]}
    - {name: departure, columns: [dep_delay]}
reward: {metric: auroc, by: step, decay: 0.7, exponent: 8}
method: mwo
search: {budget: 5}
