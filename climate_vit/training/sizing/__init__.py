"""The rules that fit a network and its recipe to the data, the budget and the device."""
