# Is a pump faulty? `python examples/media/make.py pumps` writes made-up cases and a copy of this file.
name: pumps
data:
  table: pumps.csv
  label: faulty
  id: pump
  arrivals:
    - {name: form, columns: [age]}
    - {name: note, kind: text, column: note}
    - {name: vibration, kind: series, column: vibration}
    - {name: hum, kind: audio, column: hum}
    - {name: photo, kind: image, column: photo, size: 56}    # cells such as files/17.png
    - {name: film, kind: video, column: film, size: 56, frames: 2}
search: {budget: 3}
