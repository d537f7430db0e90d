"""Each dataset's real layout, with invented rows."""

import zlib

import cv2
import numpy as np
import openpyxl

from tests.helpers import save_image, save_video, texture

SAMM_HEADER = [
    *("Subject", "Filename", "Inducement Code", "Onset Frame", "Apex Frame", "Offset Frame", "Duration", "Micro"),
    *("Action Units", "Estimated Emotion", "Objective Classes", "Notes"),
]
# Clip, onset, apex, offset, action units, emotion.
SAMM_CLIPS = [
    ("006_1_2", 9997, 10000, 10003, "4+7", "Anger"),
    ("006_5_10", 83, 84, 88, 12, "Happiness"),
    ("007_3_1", 200, 203, 205, "1+2", "Surprise"),
    ("007_3_2", 300, 303, 305, "A12", "Other"),
    ("032_3_1", 4896, 1930, 4902, "R14A or 17A or 24A", "Contempt"),
]


def frames(folder, pattern, numbers, size=(20, 16)):
    image = (
        texture(*size, seed=zlib.crc32("/".join([*folder.parts[-2:], pattern]).encode())).clip(0, 255).astype(np.uint8)
    )
    for i, number in enumerate(numbers):
        save_image(folder / pattern.format(number), np.roll(image, i // 2, 1))


def workbook(path, table):
    book = openpyxl.Workbook()
    for row in table:
        book.active.append(row)
    path.parent.mkdir(parents=True, exist_ok=True)
    book.save(path)
    return path


def samm_table():
    title = [["SAMM", None, None, None, "Subject and frame numbers follow."], *[[]] * 4, ["Symbol Key:"], *[[]] * 7]
    body = [
        [clip[:3], clip, 1, onset, apex, offset, "=F15-D15+1", "Micro - 1/2", units, emotion, 7]
        for clip, onset, apex, offset, units, emotion in SAMM_CLIPS
    ]
    return [*title, SAMM_HEADER, *body]


def samm(parent, name="SAMM"):
    for clip, onset, _, offset, _, _ in SAMM_CLIPS:
        frames(parent / name / clip[:3] / clip, clip[:3] + "_{:04}.jpg", range(onset, offset + 1))
    workbook(parent / name / "SAMM_Micro_FACS_Codes_v2.xlsx", samm_table())
    return parent / name


def smic(parent, cropped=True):
    root, prefix = (parent / "SMIC_all_cropped", "reg_") if cropped else (parent / "SMIC_all_raw", "")
    clips = {"s1": ["negative/s1_ne_01", "positive/s1_po_01"], "s11": ["surprise/s11_sur_01", "negative/s11_ne_01"]}
    for camera, subjects in (("HS", ["s1", "s11"]), ("VIS", ["s11"]), ("NIR", ["s11"])):
        for subject in subjects:
            folder, pattern = root / camera / subject, prefix + "image{:06}.bmp"
            for clip in clips[subject]:
                frames(folder / "micro" / clip, pattern, range(999_997, 1_000_003))
            frames(folder / "non_micro" / f"{subject}_n1", pattern, range(3))
    (root / "HS/s1/micro/surprise").mkdir()
    (root / "readme.pdf").touch()
    return root


def ckplus(parent, images="cohn-kanade-images", emotions="Emotion", codes="FACS", size=(20, 16)):
    root = parent / "CK+"
    sequences = [("S005", 1, 3), ("S005", 2, None), ("S010", 1, 5), ("S010", 2, None), ("S895", 2, 7), ("S999", 1, 6)]
    for subject, number, code in sequences:
        place, stem = f"{subject}/{number:03}", f"{subject}_{number:03}"
        frames(root / images / place, stem + "_{:08}.png", range(1, 8), size)
        (root / images / place / ".DS_Store").touch()
        (root / codes / place).mkdir(parents=True)
        (root / codes / place / f"{stem}_00000007_facs.txt").write_text("   9.0000000e+00   4.0000000e+00\n")
        if code or subject == "S005":  # an unlabelled sequence's folder is empty or missing
            (root / emotions / place).mkdir(parents=True)
        if code:
            (root / emotions / place / f"{stem}_00000007_emotion.txt").write_text(f"   {code:.7e}\n")
    return root


def ckplus48(parent):
    for copy in ("CK+48", "ck/CK+48"):
        for subject in ("S010", "S011", "S138"):
            for sequence, emotion in enumerate(("anger", "happy", "contempt"), 1):
                frames(parent / copy / emotion, f"{subject}_{sequence:03}_{{:08}}.png", (5, 6, 7), (48, 48))
    return parent


def casme2(parent, clips, edition="20140508", tree="Cropped"):
    """`clips` are (subject number, name, apex, emotion), each on frames 99 to 101."""
    header = ["Subject", "Filename", None, "OnsetFrame", "ApexFrame", "OffsetFrame", None, "Action Units"]
    table = [[*header, "Estimated Emotion"]]
    for subject, name, apex, emotion in clips:
        pattern = "reg_img{}.jpg" if tree == "Cropped" else "img{}.jpg"
        frames(parent / tree / f"sub{subject:02}" / name, pattern, range(1 if tree == "CASME2-RAW" else 99, 102))
        table.append([f"{subject:02}", name, None, 99, apex, 101, None, "?", emotion])
    workbook(parent / f"CASME2-coding-{edition}.xlsx", table)
    return parent


CASME3_TABLE = [
    ["Subject", "Filename", "Onset", "Apex", "Offset", "AU", "Objective class", "emotion"],
    ["spNO.1", "a", 8, 10, 12, "4+7", "III", "disgust"],
    ["spNO.1", "a", 20, 21, 24, "L14", "VII", "Others"],
    ["spNO.40", "E", 12, 15, 0, "1+2", "II", "surprise"],
    ["spNO.206", "j", 3, 30, 7, None, "I", "happy"],
]


def casme3(parent, cut=False):
    """As whole videos, or `cut` into a folder an event. Each has depth maps, and the sheets are in their own folder."""
    for subject, video, onset, apex, offset, *_ in CASME3_TABLE[1:]:
        if cut:
            for kind in ("Part_A_ME_clip/frame", "Part_A_ME_clip/depth", "Part_A_MaE_clip/frame"):
                frames(parent / kind / f"{subject}_{video}_{onset}", "{}.jpg", range(onset, (offset or apex) + 1))
        else:
            for kind in ("color", "depth"):
                frames(parent / "data/part_A" / subject / video.lower() / kind, subject[5:] + "-{}.jpg", range(26))
    workbook(parent / "annotation/cas(me)3_part_A_ME_label_JpgIndex_v2.xlsx", CASME3_TABLE)
    for name in ("cas(me)3_part_A_MaE_label_JpgIndex_v2.xlsx", "cas(me)3_part_A_ME_label_JpgIndex_v1.xls"):
        (parent / "annotation" / name).touch()
    return parent


MMEW_TABLE = [
    ["Subject", "Filename", "OnsetFrame", "ApexFrame", "OffsetFrame", "Action Units", "Estimated Emotion", "remarks"],
    ["S03", "S03-01-002", 1, 4, 11, "6+12", "happiness"],
    ["S03", "S03-07-001", 1, 5, 11, 17, "others", "blinks"],
    ["S05", "S05-02-001", 1, 9, 64, "5", "surprise"],
    ["S13", "S13-03-001", 1, 3, 8, None, "disgust"],
]


def mmew(parent):
    for subject, clip, _, _, _, _, emotion, *_ in MMEW_TABLE[1:]:
        folder = emotion.replace("others", "repression")
        frames(parent / "MMEW/Micro_Expression" / folder / clip, "{}.jpg", range(1, 12))
        frames(parent / "MMEW/Macro_Expression" / subject / folder / clip, "{}.jpg", range(1, 3))
    workbook(parent / "MMEW_Micro_Exp.xlsx", MMEW_TABLE)
    return parent


FOUR_DME_TABLE = [
    ["fold", "sub_ID", "fold_name", "Onset", "Apex", "Offset", "AUs", "Emotion", "eye blink", "AU4"],
    [1, "S01", "001_01_1", 98, 100, 103, "AUR2+12(k)+45", "Surprise", 1, 0],
    [1, "S01", "002_01_1", 98, 99, 103, "AU4(k)", "Others", 0, 1],
    [2, "S13_1st", "001_01_1", 98, 101, 103, "AU4+L7", "Negative+Repression", 0, 1],
    [2, "S13_2nd", "001_01_1", 98, 102, 103, None, "Surprise+Positive", 0, 0],
    [3, "S20", "003_02_1", 98, 100, 103, "AU12", "Positive", 0, 0],
    [None, "Total", *[None] * 6, 1, 2],
]


def four_dme(parent, tree="gray_micro"):
    for _, subject, clip, onset, _, offset, *_ in FOUR_DME_TABLE[1:-1]:
        frames(parent / tree / subject / clip, "Frame_{:09}.jpg", range(onset, offset + 1))
    workbook(parent / "4DME_Labelling_Micro_release v1.xlsx", FOUR_DME_TABLE)
    (parent / "4DME_Labelling_Micro_extras_release v1.xlsx").touch()
    return parent


def meview(parent, face=None):
    table = [["subject", "clip", *[None] * 11, "FINAL"], [None, None, *["onset", "offset"] * 7]]
    cuts = [(1, 1, "contempt/disgust"), (1, 2, None), (2, 1, "happy"), (3, 1, "surprise"), (16, 10, "anger")]
    image = texture(32, 32).clip(0, 255).astype(np.uint8) if face is None else face
    for subject, clip, emotion in cuts:
        save_video(
            parent / "cuts" / f"sub{subject:02}-{clip}.mp4",
            (np.roll(image, (subject + 3 * clip, i), (0, 1)) for i in range(8)),
            25,
        )
        table.append([subject, clip, 1, 2, *[None] * 9, 3, 7, *[None] * 4, emotion])
    workbook(parent / "MEVIEW_v2.xlsx", table)
    return parent


def maps(parent, per_subject=False):
    listed = [("casme2", "sub01", "EP02_01f", 1), ("casme2", "sub02", "EP02_01f", 0), ("smic", "s01", "s01_ne_01", 0)]
    listed += [("samm", "6", "006_1_2", 0), ("samm", "6", "006_1_3", 2)]
    for i, (_, subject, clip, label) in enumerate(listed):
        image = np.random.default_rng(i).integers(0, 256, (28, 28, 3), np.uint8)
        name = f"{subject.zfill(3)}_{clip} .png"
        for holder in {row[1].zfill(3) for row in listed} if per_subject else [None]:
            side = "u_test" if holder == subject.zfill(3) else "u_train"
            save_image(parent / "norm_u_v_os" / (f"{holder}/{side}/{label}/{name}" if holder else name), image)
    (parent / "combined_3class_gt.csv").write_bytes("".join(f"{d},{s},{c},{n}\r\n" for d, s, c, n in listed).encode())
    return parent


def fer_rows():
    """(code, pixels, usage). The last image repeats the first under another label, and the second is blank."""
    images = [texture(48, 48, seed=i).clip(0, 255).astype(np.uint8) for i in range(14)]
    images[1], images[-1] = np.zeros((48, 48), np.uint8), images[0]
    usages = ["Training"] * 7 + ["PublicTest"] * 3 + ["PrivateTest"] * 4
    return [(i % 7, image, usage) for i, (image, usage) in enumerate(zip(images, usages, strict=True))]


def fer_csv(parent, name="fer2013.csv", columns="emotion,pixels,Usage"):
    lines = [columns]
    for code, image, usage in fer_rows():
        cells = {"emotion": code, "pixels": " ".join(map(str, image.ravel())), "Usage": usage}
        if "Usage" in columns or usage == "Training":
            lines.append(",".join(str(cells[column.strip()]) for column in columns.split(",")))
    parent.mkdir(parents=True, exist_ok=True)
    (parent / name).write_text("\n".join(lines) + "\n")
    return parent / name


def png(image):
    return cv2.imencode(".png", image)[1].tobytes()


# Event, onset, apex, offset and type. One has an onset of 0 and one a stray apex, as in the first edition.
SAMM_LONG_EVENTS = [
    ("006_1_1", 0, 4, 20, "Macro"),
    ("006_1_2", 9, 11, 14, "Micro - 1/2"),
    ("032_3_1", 3, -1069, 8, "Micro - 1/2"),
]


def samm_long_table(events=SAMM_LONG_EVENTS):
    header = ["Subject", "Filename", "Inducement Code", "Onset", "Apex", "Offset", "Duration", "Type", "Action Units"]
    body = [[name[:3], name, 1, *marks, "=F11-D11+1", kind, "4+7"] for name, *marks, kind in events]
    return [["SAMM Long Videos"], *[[]] * 8, header, *body]


def samm_long(parent, write=None, events=SAMM_LONG_EVENTS):
    """`write(folder, pattern)` fills a video's folder. 007_2 has no event."""
    root = parent / "SAMM long videos"
    for video in ("006_1", "007_2", "032_3"):
        (write or _long_frames)(root / "SAMM_longvideos" / video, video + "_{:04}.jpg")
    workbook(root / "SAMM_LongVideos_V3_Release.xlsx", samm_long_table(events))
    return root


def _long_frames(folder, pattern):
    frames(folder, pattern, range(1, 25))


CASME_SQUARED_EVENTS = [
    (1, "disgust1_1", 3, 6, 9, "4+9", "negative", "micro-expression", "disgust"),
    (1, "disgust1_2", 12, 20, 0, 12, "positive", "macro-expression", "happiness"),
    (2, "happy1_10", 2, 23, 21, 14, "others", "macro-expression", "helpless"),
]


def casme_squared(parent, write=None, events=CASME_SQUARED_EVENTS):
    """s19's video has no event. The first naming rule has a row for each event."""
    root = parent / "CAS(ME)^2"
    for video in ("15_0101disgustingteeth", "16_0502funnyerrors", "19_0101disgustingteeth"):
        (write or _long_frames)(root / "rawpic/rawpic" / f"s{video[:2]}" / video, "img{:03}.jpg")
    frames(root / "selectedpic/s15/disgust1_1", "img{:03}.jpg", range(3, 10))
    book = openpyxl.Workbook()
    book.remove(book.active)
    sheets = {
        "CASFEcode_final": events,
        "naming rule1": [(15, "s15", 1), (15, "s15", 1), (16, "s16", 2), (19, "s19", 3)],
        "naming rule2": [("0101", "disgust1"), (502, "happy1")],
    }
    for title, table in sheets.items():
        sheet = book.create_sheet(title)
        for row in table:
            sheet.append(row)
    book.save(root / "CAS(ME)^2code_final.xlsx")
    return root
