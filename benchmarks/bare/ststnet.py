"""STSTNet, leaving one subject out, as a researcher would write it: `python ststnet.py MANIFEST.csv`."""

import csv
import sys
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

manifest = Path(sys.argv[1])
rows = list(csv.DictReader(manifest.open()))
pictures = np.stack([cv2.imread(str(manifest.parent / row["path"])) for row in rows])
maps = torch.from_numpy(pictures).permute(0, 3, 1, 2).contiguous() / 255
labels = torch.from_numpy(np.unique([row["label"] for row in rows], return_inverse=True)[1])
subjects = np.array([row["subject"] for row in rows])
device = "cuda" if torch.cuda.is_available() else "cpu"
predicted = torch.zeros_like(labels)
for subject in np.unique(subjects):
    test = torch.from_numpy(subjects == subject)
    layers = nn.Conv2d(3, 16, 3, padding=1), nn.ReLU(), nn.BatchNorm2d(16), nn.MaxPool2d(3, padding=1), nn.Dropout()
    model = nn.Sequential(*layers, nn.AvgPool2d(2), nn.Flatten(), nn.Linear(400, 3)).to(device)
    optimizer = torch.optim.Adam(model.parameters(), 0.001)
    loader = DataLoader(TensorDataset(maps[~test], labels[~test]), 32, shuffle=True)
    for _ in range(25):
        for inputs, targets in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(inputs.to(device)), targets.to(device)).backward()
            optimizer.step()
    with torch.no_grad():
        predicted[test] = model.eval()(maps[test].to(device)).argmax(1).cpu()
f1 = [2 * ((labels == c) & (predicted == c)).sum() / ((labels == c).sum() + (predicted == c).sum()) for c in range(3)]
print(f"{np.mean(f1):.4f}")
