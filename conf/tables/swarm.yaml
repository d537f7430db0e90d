# What `mer reproduce swarm` runs: section 4.3 of the swarm paper (CSSE, 2023). ds3dcnn.yaml explains the form.
title: The swarm-selected Inception-V3
columns: {FER2013: paper/inception_fer2013, composite: paper/inception_composite}
note: >-
  The paper claims over 90% in training and about 85% in validation, and gives FER2013's counts while naming the
  composite, so both stand against the same claims. Its 7,178 images are test_with_validation, which includes the
  images that chose the epoch; accuracy is on the test images alone. The curves are in report.html.
tables:
  - title: Accuracy after 20 epochs
    metrics: [train/accuracy, test_with_validation, accuracy]
    rows:
      - {name: Inception-V3, flags: [], FER2013: [0.90, 0.85, null], composite: [0.90, 0.85, null]}
