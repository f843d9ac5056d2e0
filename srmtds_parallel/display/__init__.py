"""What reports are made of: terminal text, plots and pages."""

from .page import Card, Page, Section, Table, write_page
from .plots import BLUE, GREY, ORANGE, Image, Plot, named_bars, plot
from .text import Report, count, left_out, number, percent, seconds, share, table
from .verdict import GOOD, MODERATE, POOR, UNKNOWN, Step, Verdict
