"""An SVM, leaving one subject out, on all cores: `python svc.py MANIFEST.csv`."""

import csv
import sys
from pathlib import Path

import cv2
import numpy as np
from sklearn.metrics import f1_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.svm import SVC

manifest = Path(sys.argv[1])
rows = list(csv.DictReader(manifest.open()))
maps = np.stack([cv2.imread(str(manifest.parent / row["path"])).ravel() / 255 for row in rows])
labels, subjects = ([row[name] for row in rows] for name in ("label", "subject"))
predicted = cross_val_predict(SVC(), maps, labels, groups=subjects, cv=LeaveOneGroupOut(), n_jobs=-1)
print(f"{f1_score(labels, predicted, average='macro'):.4f}")
