"""Label tables and the exports of annotation tools."""
