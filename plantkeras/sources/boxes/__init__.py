"""Bounding boxes as samples: readers for COCO, Pascal VOC, YOLO and tables with one row per box."""
