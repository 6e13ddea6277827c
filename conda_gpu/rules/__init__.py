"""Pure functions over the data tables: may this build run on that target?"""
