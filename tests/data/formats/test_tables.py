"""CSV as programs and spreadsheets save it."""

import pytest

from hsd.data import load_split

HEADER = "filename,class,xmin,ymin,xmax,ymax\n"
TABLES = {
    "semicolons and decimal commas": "Filename;Class;X min;Y min;X max;Y max\na.jpg;cat;16,0;8;32,00;24\n;;;;;\n",
    "quoted decimal commas": 'ImageID,LabelName,XMin,XMax,YMin,YMax\na,cat,"0,25","0,5","0,250","0,75"',
    "tabs": HEADER.replace(",", "\t") + "a.jpg\tcat\t16\t8\t32\t24",
    "a title": f"sep=,\nMy labels,,\n\n{HEADER}a.jpg, cat , 16, 8, 32, 24\n{HEADER}",
    "pandas' index": f",{HEADER}0,a.jpg,cat,16.0,8.0,32.0,24.0",
    "VoTT": '"image","xmin","ymin","xmax","ymax","label"\n"a.jpg",16,8,32,24,"cat"',
    "makesense.ai": "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height\n"
    "cat,16,8,16,16,a.jpg,64,32",
    "corner and size": "image,label,x,y,width,height\na.jpg,cat,16,8,16,16",
    "both sizes": "image_id,width,height,name,x,y,w,h\na,64,32,cat,16,8,16,16",
    "prefixed sizes": "image,width,height,class,bbox_x,bbox_y,bbox_width,bbox_height\na,64,32,cat,16,8,16,16",
    "centre and size": "file,class,x_center,y_center,w,h\na.jpg,cat,0.375,0.5,0.25,0.5",
    "corners from 0": "path,x0,y0,x1,y1,label\nC:\\pets\\a.jpg,16,8,32,24,cat",
    "TensorFlow's, with no header": "a.jpg,64,32,cat,16,8,32,24",
    "units, any class column": "Picture,Animal,Left,Top,Right,Bottom\n,,px,px,px,px\na.jpg,cat,16,8,32,24",
    "a title, but no header": "Pets,,\na.jpg,1.6E+01,8,32,24,cat,",
    "wide letters": f"{HEADER}a.jpg,,,,,\n\uff41.jpg,cat,\uff11\uff16,8,32,24\n---",
    "one picture in two spellings": f"{HEADER}A.JPG,,,,,\nimages/a.jpg,cat,16,8,32,24",
    "Model Maker": "UNASSIGNED,gs://pets/a.jpg,cat,0.25,0.25,,,0.5,0.75,,",
}


@pytest.fixture(autouse=True)
def picture(data):
    data.images("images", ["a.jpg"])


@pytest.mark.parametrize("name", TABLES)
def test_a_table_gives_its_box(data, name):
    data.write("labels.csv", TABLES[name])
    dataset = load_split(data.root, "all")
    assert (data.contents(dataset), dataset.problems) == ({"a.jpg": [("cat", 16, 8, 32, 24)]}, [])


@pytest.mark.parametrize(
    ("cells", "box"),
    [("1,250;2,5;1.300,5;4", (1.25, 2.5, 1300.5, 4)), ("1,250;2.5;1 300;4", (1250, 2.5, 1300, 4))],
)
def test_the_other_numbers_tell_thousands_from_decimals(data, cells, box):
    data.write("labels.csv", f"{HEADER.replace(',', ';')}a.jpg;cat;{cells}")
    assert data.contents(load_split(data.root, as_written=True)) == {"a.jpg": [("cat", *box)]}


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (f'{HEADER}a.jpg,cat,1,2,"1,234",4', "line 2, has '1,234', which may be decimals or thousands"),
        (f"{HEADER}a.jpg,cat,1,2,wide,4", "line 2, has 'wide' for a number"),
        (f"{HEADER}a.jpg,cat,1,5,2,3,4", "line 2, has 7 cells"),
        (f"{HEADER}a.jpg,cat,1,2,3,4\n,cat,1,2,3,4", "line 3, names no picture"),
        (f'{HEADER}a.jpg,"cat,1,2,3,4\na.jpg,cat,1,2,3,4', "not valid CSV"),
        (f"{HEADER}a.jpg,café,1,2,3,4".encode("cp1252"), "not UTF-8"),
        (f"{HEADER}a.jpg,cat,1,2,3,4".encode("utf-16"), "not UTF-8"),
        (f"{HEADER}a.jpg,/m/01yrx,1,2,3,4", "/m/01yrx, which has no name"),
        (f"score,{HEADER}0.9,a.jpg,cat,1,2,3,4", "holds detections"),
        ("image,label,x,y,w,h\na.jpg,cat,0.5,0.5,0.1,0.1", "corner or its centre"),
        ("bild,a,b,c,d,art\na.jpg,1,2,3,4,cat", "Give it a header with"),
        ("image,x1,y1,x2,y2,x3,y3\na.jpg,1,2,3,4,5,6", "Give it a header with"),
        ("image,x1,y1,x2,y2,pet,by\na.jpg,1,2,3,4,cat,Ann", "the column 'pet' or 'by'"),
        (HEADER, "labels no picture"),
        ("image,label\na.jpg,cat", "a table with no boxes"),
    ],
)
def test_a_table_that_is_unclear_is_refused(data, table, cause):
    data.write("labels.csv", table)
    message = data.refusal()
    assert str(data / "labels.csv") in message and cause in message


@pytest.mark.parametrize("told_by", ["column", "files", "folders"])
def test_a_tables_splits_are_followed(data, told_by):
    rows = {"train": "t.jpg,cat,1,2,3,4\n", "val": "v.jpg,cat,1,2,3,4\n"}
    for split, row in rows.items():
        data.images(split if told_by == "folders" else "photos", [row[:5]])
        if told_by == "files":
            data.write(f"{split}_labels.csv", HEADER + row)
    if told_by == "column":
        data.write("labels.csv", f"set,{HEADER}TRAINING,{rows['train']}VALIDATE,{rows['val']}")
    elif told_by == "folders":
        data.write("labels.csv", f"{HEADER}train/{rows['train']}val/{rows['val']}")
    assert [[record.path[-5:] for record in split] for split in data.load().splits.values()] == [["t.jpg"], ["v.jpg"]]


def test_a_split_whose_table_cannot_be_read_is_named(data):
    data.write("train.csv", f"{HEADER}a.jpg,cat,1,2,3,4")
    data.write("val.csv", "")
    assert data.load().problems[0].file == str(data / "val.csv")


def test_an_open_images_group_is_a_crowd(data):
    data.write(
        "labels/detections.csv", "ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf\na,/m/0,0,1,0,1,1\na,/m/0,0,.5,0,1,-1"
    )
    data.write("metadata/classes.csv", "LabelName,DisplayName\n/m/0,Cat")
    dataset = data.load("labels/detections.csv")
    assert (dataset.class_names, dataset.splits["train"][0].crowd.tolist()) == (["Cat"], [True, False])
