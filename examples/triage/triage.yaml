data:
  table: visits.csv
  label: admitted
  id: visit                                # copied to the answers
  group: patient                           # no patient is in both training and test rows
  arrivals:                                # in the order in which they become known
    - {name: intake, columns: [age, sex, complaint]}
    - {name: labs, columns: [crp, wbc]}    # all cells empty: this arrival is missing
    - {name: xray, columns: [opacity]}     # a picture would be {name: xray, kind: image, column: file}
reward: {metric: auroc, decay: 0.7}        # each step is worth 0.7 of the one before
