"""Trains and evaluates policies on other people's Gymnasium environments in MuJoCo."""
